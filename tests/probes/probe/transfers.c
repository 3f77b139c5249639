/* Calls that move all of their bytes, while signals come that the process ignores. */
#include "probe.h"
#include <sys/random.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/uio.h>

static char text[1 << 20], copy[sizeof text];

static void on_signal(int signal) { (void)signal; }

static long transfer(const char *call, int fd, char *bytes) {
    struct iovec parts[] = {{bytes, 300000}, {bytes, 0}, {bytes + 300000, sizeof text - 300000}};
    struct msghdr message = {.msg_iov = parts, .msg_iovlen = 3};
    if (!strcmp(call, "sendfile")) {
        int file = MUST(memfd_create("text", 0));
        MUST(write(file, bytes, sizeof text));
        return sendfile(fd, file, &(off_t){0}, sizeof text);
    }
    return !strcmp(call, "writev")    ? writev(fd, parts, 3)
           : !strcmp(call, "sendmsg") ? sendmsg(fd, &message, 0)
           : !strcmp(call, "recvmsg") ? recvmsg(fd, &message, MSG_WAITALL)
           : !strcmp(call, "recv")    ? recv(fd, bytes, sizeof text, MSG_WAITALL)
                                      : write(fd, bytes, sizeof text);
}

/* A handler without SA_RESTART has the supervisor stay attached. */
static void get_traced(void) { MUST(sigaction(SIGUSR1, &(struct sigaction){.sa_handler = on_signal}, NULL)); }

/* CALL: one blocking call moves a megabyte to or from a slow child. */
static int among_exits(char **args) {
    int ends[2], is_receiving = !strncmp(args[0], "recv", 4);
    pid_t parent = getpid();
    for (size_t at = 0; at < sizeof text; at++)
        text[at] = at % 251;
    get_traced();
    MUST(strncmp(args[0], "write", 5) ? socketpair(AF_UNIX, SOCK_STREAM, 0, ends) : pipe(ends));
    pid_t child = MUST(fork());
    if (child == 0) {
        close(ends[1]);
        for (size_t at = 0, length = 1; length && at < sizeof text; at += length, kill(parent, SIGCHLD), usleep(500)) {
            size_t most = sizeof text - at < 1 << 14 ? sizeof text - at : 1 << 14;
            length = MUST(is_receiving ? write(ends[0], text + at, most) : read(ends[0], copy + at, most));
        }
        _exit(!is_receiving && memcmp(text, copy, sizeof text));
    }
    long moved = transfer(args[0], ends[1], is_receiving ? copy : text);
    close(ends[1]);
    int is_wrong = status_of(child) || (is_receiving && memcmp(text, copy, sizeof text));
    return printf("%ld moved, %s\n", moved, is_wrong ? "wrong" : "right") < 0;
}

/* Counts the short results of calls that wait for nobody, and of those that must stay short. */
static int short_reads(char **args) {
    int zero = MUST(open("/dev/zero", O_RDONLY)), ends[2], shorts = 0, datagrams = 0;
    pid_t parent = getpid();
    (void)args;
    get_traced();
    MUST(socketpair(AF_UNIX, SOCK_DGRAM, 0, ends));
    if (MUST(fork()) == 0) {
        while (getppid() == parent && kill(parent, SIGCHLD) == 0)
            usleep(5000);
        _exit(0);
    }
    for (int round = 0; round < 100; round++)
        shorts += (read(zero, copy, sizeof copy) != sizeof copy) + (getrandom(copy, sizeof copy, 0) != sizeof copy);
    for (int round = 0; round < 20000; round++)
        datagrams += MUST(write(ends[0], "a", 1)) == recv(ends[1], copy, 2, MSG_WAITALL);
    return printf("%d short, %d datagrams\n", shorts, datagrams) < 0;
}

const struct verb transfer_verbs[] = {
    {"among-exits", among_exits},
    {"short-reads", short_reads},
    {0},
};
