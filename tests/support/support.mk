# Its wide vectors are passed only between its own functions, whatever the convention.
$(call objects,tests/support/emulated_ifma.c): WARNINGS += -Wno-psabi
