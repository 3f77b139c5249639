#!/bin/sh
# Writes an automake project of 24 C files, with the usual kinds of configure check.
mkdir project
cd project || exit

cat >configure.ac <<'END'
AC_INIT([sample], [1.0])
AM_INIT_AUTOMAKE([foreign])
AC_PROG_CC
AC_CONFIG_HEADERS([config.h])
AC_CHECK_HEADERS([fcntl.h limits.h poll.h signal.h sys/wait.h])
AC_CHECK_FUNCS([fork getline memmem pipe2 strndup])
AC_CHECK_SIZEOF([long])
AC_TYPE_PID_T
AC_SEARCH_LIBS([cos], [m])
AC_CONFIG_FILES([Makefile])
AC_OUTPUT
END

echo 'int main(void) { return 0; }' >main.c
for n in $(seq 23); do
    cat >"part$n.c" <<END
#include "config.h"
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
static int by_text(const void *a, const void *b) { return strcmp(*(char **)a, *(char **)b); }
void print_sorted_$n(char **lines, size_t count) {
    qsort(lines, count, sizeof *lines, by_text);
    for (size_t i = 0; i < count; i++) printf("%zu %s\n", i + $n, lines[i]);
}
END
done
printf 'bin_PROGRAMS = sample\nsample_SOURCES = %s\n' "$(echo *.c)" >Makefile.am
autoreconf --install
