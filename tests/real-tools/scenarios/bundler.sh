# shellcheck shell=bash
release lib.gemspec 'Gem::Specification.new("lib", "1") { |s| s.summary = "lib"; s.authors = ["Test"] }'
write Gemfile "gem 'lib', git: 'file://$LIB', branch: 'main'"
export BUNDLE_PATH=vendor
ignore cache
try 0 'bundle install'
release README two
try 0 'bundle update --all'
sed -i 's/main/absent/' Gemfile
try 11 'bundle install'
