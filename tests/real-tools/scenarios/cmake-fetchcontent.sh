# shellcheck shell=bash
write CMakeLists.txt 'cmake_minimum_required(VERSION 3.25)' 'project(app NONE)' 'include(FetchContent)' \
    "FetchContent_Declare(lib GIT_REPOSITORY file://$LIB GIT_TAG main)" 'FetchContent_MakeAvailable(lib)'
ignore CMakeFiles '*-subbuild'
try 0 'cmake -B build'
release README two
try 0 'cmake -B build'
holds two build/_deps/lib-src/README
# An edit that conflicts with the update makes it roll back.
echo mine >build/_deps/lib-src/README
release README three
try 1 'cmake -B build'
holds mine build/_deps/lib-src/README
