# shellcheck shell=bash
write CMakeLists.txt 'cmake_minimum_required(VERSION 3.25)' 'project(app NONE)' 'include(ExternalProject)' \
    "ExternalProject_Add(lib GIT_REPOSITORY file://$LIB GIT_TAG main" \
    'CONFIGURE_COMMAND "" BUILD_COMMAND "" INSTALL_COMMAND "")'
ignore CMakeFiles '.ninja_*'
try 0 'cmake -G Ninja -B build && cmake --build build'
echo mine >build/lib-prefix/src/lib/README
release README two
try 1 'ninja -C build'
holds mine build/lib-prefix/src/lib/README
