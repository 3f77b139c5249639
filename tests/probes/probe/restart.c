/* Signals that arrive in the middle of a system call. */
#include "probe.h"
#include <sys/epoll.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <time.h>

static volatile sig_atomic_t ticks;

static void on_tick(int signal) { ticks += signal != 0; }

/* Without SA_RESTART. */
static void handle(int signal) { MUST(sigaction(signal, &(struct sigaction){.sa_handler = on_tick}, NULL)); }

static void tick_every(int signal, long nanoseconds) {
    timer_t timer;
    MUST(timer_create(CLOCK_MONOTONIC, &(struct sigevent){.sigev_notify = SIGEV_SIGNAL, .sigev_signo = signal}, &timer));
    MUST(timer_settime(timer, 0, &(struct itimerspec){{0, nanoseconds}, {0, nanoseconds}}, NULL));
}

static int is_interrupted(long result) { return result < 0 && errno == EINTR; }

static void *change_files(void *signal) {
    sigset_t wanted;
    int interrupted = 0;
    sigemptyset(&wanted);
    sigaddset(&wanted, (long)signal);
    pthread_sigmask(SIG_UNBLOCK, &wanted, NULL);
    tick_every((long)signal, 500000);
    while (ticks < 400) {
        int file = open("draft", O_WRONLY | O_CREAT, 0600);
        interrupted += is_interrupted(file) + is_interrupted(ftruncate(file, 1));
        close(file);
        interrupted += is_interrupted(chmod("draft", 0644)) + is_interrupted(rename("draft", "final"));
        interrupted += is_interrupted(unlink("final")) + is_interrupted(execl("./missing", "missing", NULL));
    }
    printf("%d interrupted\n", interrupted);
    return NULL;
}

/* SIGNAL self|child|thread: counts the calls that fail with EINTR under a fast timer. */
static int storm(char **args) {
    void *signal = (void *)atol(args[0]);
    sigset_t all;
    pthread_t thread;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, NULL);
    handle((long)signal);
    if (!strcmp(args[1], "thread"))
        return pthread_create(&thread, NULL, change_files, signal) || pthread_join(thread, NULL);
    pid_t child = strcmp(args[1], "child") ? 0 : MUST(fork());
    return child ? status_of(child) : change_files(signal) != NULL;
}

/* FIFO: opens it for writing while nobody reads, until a timer says stop. */
static int open_fifo(char **args) {
    handle(SIGALRM);
    tick_every(SIGALRM, 20000000);
    printf("%s\n", is_interrupted(open(args[0], O_WRONLY)) ? "interrupted" : "opened");
    return 0;
}

/* Waits in epoll_wait, with a time-out, while its children keep ending. `traced` sets a handler
 * for another signal first, and `handled` one for theirs. */
static int wait_among_exits(char **args) {
    struct epoll_event event;
    int nothing = MUST(epoll_create1(0));
    pid_t parent = getpid();
    if (args[0])
        handle(strcmp(args[0], "handled") ? SIGUSR1 : SIGCHLD);
    if (MUST(fork()) == 0) {
        while (getppid() == parent && kill(parent, SIGCHLD) == 0)
            usleep(5000);
        _exit(0);
    }
    int result = epoll_wait(nothing, &event, 1, args[0] && !strcmp(args[0], "handled") ? -1 : 300);
    printf("%s\n", is_interrupted(result) ? "interrupted" : result ? "failed" : "timed out");
    return 0;
}

/* attach|traceme: a child with a handler is traced by its parent. */
static int trace_handler(char **args) {
    int status, is_attaching = !strcmp(args[0], "attach");
    handle(SIGUSR1);
    pid_t child = MUST(fork());
    if (child == 0) {
        if (!is_attaching && MUST(ptrace(PTRACE_TRACEME, 0, 0, 0)) == 0)
            raise(SIGSTOP);
        for (;;)
            pause();
    }
    if (is_attaching)
        MUST(ptrace(PTRACE_ATTACH, child, 0, 0));
    MUST(waitpid(child, &status, 0));
    kill(child, SIGKILL);
    printf("%s\n", WIFSTOPPED(status) ? "traced" : "ended");
    return 0;
}

const struct verb restart_verbs[] = {
    {"storm", storm},
    {"open-fifo", open_fifo},
    {"wait-among-exits", wait_among_exits},
    {"trace-handler", trace_handler},
    {0},
};
