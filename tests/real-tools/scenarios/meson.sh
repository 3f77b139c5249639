# shellcheck shell=bash
release meson.build "project('lib')"
write meson.build "project('app')" "subproject('lib')"
write subprojects/lib.wrap '[wrap-git]' "url = file://$LIB" 'revision = main'
ignore build
try 0 'meson setup build'
echo mine >subprojects/lib/README
release README two
try 0 'meson subprojects update --reset'
holds two subprojects/lib/README
try 0 'meson subprojects purge --confirm'
sed -i 's/main/absent/' subprojects/lib.wrap
try 1 'meson setup --wipe build'
