# shellcheck shell=bash
tar -czf ../app_1.orig.tar.gz --transform 's,^,app-1/,' a.txt lint
debian_package
write debian/source/format '3.0 (quilt)'
try 0 'dpkg-buildpackage --no-sign && dpkg-source --extract ../app_1-1.dsc ../extracted'
echo 'absent usr' >>debian/install
try 2 'dpkg-buildpackage -b --no-sign'
