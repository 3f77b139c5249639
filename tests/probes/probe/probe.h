/* The probe makes the system calls that a shell cannot: `probe VERB ARG...`. */
#pragma once
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

/* A verb gets the words after its name. It returns an exit status, or -1 with errno set. */
struct verb {
    const char *name;
    int (*run)(char **args);
};

/* Each table ends with an empty entry. */
extern const struct verb exec_verbs[], race_verbs[], filter_verbs[], trace_verbs[], restart_verbs[], transfer_verbs[];

/* Passes a result through, or ends the probe with status 99 if it is negative. */
#define MUST(call) must((long)(call), #call)
long must(long result, const char *call);

/* Waits for a child, and gives its exit status as a shell would. */
int status_of(pid_t child);

/* Starts a program in a child. */
pid_t start(char **argv);
