/* Student's t distribution. Infinite degrees of freedom give the normal one. */
#ifndef VFL_BASE_STUDENT_H
#define VFL_BASE_STUDENT_H

/* The chance of a value at least this far from 0. */
double vfl_student_tails(double t, double freedom);

/* The distance from 0 that holds 95%. */
double vfl_student_95(double freedom);

#endif
