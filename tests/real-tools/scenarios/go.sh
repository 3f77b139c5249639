# shellcheck shell=bash
export GOPRIVATE=example.invalid GOPROXY=off GOTOOLCHAIN=local
git config --global "url.file://$LIB.insteadOf" https://example.invalid/lib
release go.mod 'module example.invalid/lib.git'
release lib.go 'package lib' 'const One = 1'
git -C "$LIB" tag v1.0.0
write go.mod 'module app' 'go 1.19'
write app.go 'package app' 'import lib "example.invalid/lib.git"' 'const Two = lib.Two'
try 0 'go mod tidy'
release lib.go 'package lib' 'const Two = 2'
git -C "$LIB" tag v1.1.0
try 0 'go get example.invalid/lib.git@v1.1.0 && go mod vendor && go build'
try 1 'go get example.invalid/lib.git@v1.9.0'
try 0 'go clean -modcache'
