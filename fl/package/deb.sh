#!/usr/bin/env bash
# deb.sh FOLDER VERSION: pack what `make install` installs, and the systemd units.
# Run it as `make deb`.
set -euo pipefail
umask 022

folder=$(realpath "$1") version=$2
architecture=$(dpkg --print-architecture)
maintainer="${DEBFULLNAME:-vfl maintainers} <${DEBEMAIL:-maintainers@vfl.invalid}>"
lib=/usr/lib/$(dpkg-architecture -q DEB_HOST_MULTIARCH)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
root=$work/debian/vfl

"$MAKE" --silent install DESTDIR="$root" PREFIX=/usr LIBDIR="$lib"
install -D -m 644 -t "$root/usr/lib/systemd/system" fl/package/*.service
install -d "$root/etc/vfl"
for script in postinst prerm; do
    install -D "fl/package/$script.sh" "$root/DEBIAN/$script"
done
cd "$root"
strip --strip-unneeded --remove-section=.comment ".$lib"/vfl/*vfl* ".$lib"/libvfl.so.*
gzip -9n usr/share/man/man1/vfl.1
cat >usr/share/doc/vfl/copyright <<END
Copyright the vfl maintainers.
vfl is under the Apache License 2.0: see /usr/share/common-licenses/Apache-2.0.
The sample data keeps its own licences: see /usr/share/vfl/datasets/README.md.
END
gzip -9n >usr/share/doc/vfl/changelog.gz <<END
vfl ($version) unstable; urgency=medium

  * Built from the source of this version.

 -- $maintainer  $(date -R ${SOURCE_DATE_EPOCH:+-d "@$SOURCE_DATE_EPOCH"})
END

# The GPU module is left out of this: without CUDA's libraries, vfl runs on the CPU.
touch "$work/debian/control"
depends=$(cd "$work" && dpkg-shlibdeps -O "$root$lib/vfl/vfl" "$root$lib/libvfl.so.0")

find usr -type f -exec md5sum {} + >DEBIAN/md5sums
echo "activate-noawait ldconfig" >DEBIAN/triggers
echo "libvfl 0 vfl (>= $version)" >DEBIAN/shlibs
cat >DEBIAN/control <<END
Package: vfl
Version: $version
Architecture: $architecture
Maintainer: $maintainer
Installed-Size: $(du -sk usr | cut -f 1)
Depends: ${depends#shlibs:Depends=}, passwd
Recommends: libphonenumber8, libarchive13
Suggests: openmpi-bin, python3, python3-pip
Section: science
Priority: optional
Description: vertical federated regression under Paillier encryption
 Organisations that hold different columns about the same people fit one
 generalised linear model, while each file stays with its owner.
 The package also holds libvfl, a C library of batched Paillier encryption.
END
dpkg-deb --root-owner-group --build "$root" "$folder/vfl_${version}_$architecture.deb"
