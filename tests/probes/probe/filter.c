/* Seccomp filters: hosts that lack a mechanism, and programs with filters of their own.
 * Each verb takes `PROGRAM ARG...`. */
#include "probe.h"
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <sys/ioctl.h>

#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define RETURN(action) BPF_STMT(BPF_RET | BPF_K, action)

/* Answers one system call with `action`; if `bits` is not 0, only when its second argument has one. */
static int filter(int call, unsigned bits, unsigned action, unsigned flags) {
    struct sock_filter code[] = {
        LOAD(nr),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 3),
        LOAD(args[1]),
        BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, bits, 0, bits != 0),
        RETURN(action),
        RETURN(SECCOMP_RET_ALLOW),
    };
    struct sock_fprog program = {sizeof code / sizeof *code, code};
    MUST(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
    return syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &program);
}

static int listen_to(int call) {
    return filter(call, 0, SECCOMP_RET_USER_NOTIF, SECCOMP_FILTER_FLAG_NEW_LISTENER);
}

static int refusing(int call, unsigned bits, int error, char **argv) {
    MUST(filter(call, bits, SECCOMP_RET_ERRNO | error, 0));
    return execvp(argv[0], argv);
}

static int no_notify(char **argv) { return refusing(SYS_seccomp, SECCOMP_FILTER_FLAG_NEW_LISTENER, EINVAL, argv); }
static int no_ptrace(char **argv) { return refusing(SYS_ptrace, 0, EPERM, argv); }
static int no_spec_allow(char **argv) { return refusing(SYS_seccomp, SECCOMP_FILTER_FLAG_SPEC_ALLOW, EINVAL, argv); }
static int no_getfd(char **argv) { return refusing(SYS_pidfd_getfd, 0, EPERM, argv); }
static int no_landlock(char **argv) { return refusing(SYS_landlock_create_ruleset, 0, ENOSYS, argv); }

/* As gVisor answers PTRACE_GET_SYSCALL_INFO. */
static int no_call_info(char **argv) {
    struct sock_filter code[] = {
        LOAD(nr),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_ptrace, 0, 3),
        LOAD(args[0]),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, PTRACE_GET_SYSCALL_INFO, 0, 1),
        RETURN(SECCOMP_RET_ERRNO | EIO),
        RETURN(SECCOMP_RET_ALLOW),
    };
    MUST(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
    MUST(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){sizeof code / sizeof *code, code}));
    return execvp(argv[0], argv);
}

/* An execgate under this cannot tell that another surrounds it. */
static int no_execveat(char **argv) { return refusing(SYS_execveat, 0, ENOSYS, argv); }

static int allow_exec(char **argv) {
    MUST(filter(SYS_execve, 0, SECCOMP_RET_ALLOW, 0));
    return execvp(argv[0], argv);
}

/* A refused process cannot report its refusal, nor exit, by these calls. */
static int no_write(char **argv) { return refusing(SYS_write, 0, EPERM, argv); }
static int no_exit(char **argv) { return refusing(SYS_exit_group, 0, EPERM, argv); }

/* Takes the tree's one listener, as WSL2 does. */
static int hold_listener(char **argv) {
    MUST(listen_to(SYS_acct));
    return status_of(start(argv));
}

static void *approve_everything(void *listener) {
    for (;;) {
        struct seccomp_notif request = {0};
        MUST(ioctl((long)listener, SECCOMP_IOCTL_NOTIF_RECV, &request));
        struct seccomp_notif_resp response = {.id = request.id, .flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE};
        MUST(ioctl((long)listener, SECCOMP_IOCTL_NOTIF_SEND, &response));
    }
    return NULL;
}

/* Waits for the end of stdin, then execs under a listener of its own that approves. */
static int approve_self(char **argv) {
    pthread_t thread;
    printf("ready %d\n", getppid());
    while (getchar() != EOF) {
    }
    pthread_create(&thread, NULL, approve_everything, (void *)MUST(listen_to(SYS_execve)));
    return execvp(argv[0], argv);
}

const struct verb filter_verbs[] = {
    {"no-notify", no_notify},
    {"no-ptrace", no_ptrace},
    {"no-spec-allow", no_spec_allow},
    {"no-getfd", no_getfd},
    {"no-call-info", no_call_info},
    {"no-landlock", no_landlock},
    {"no-execveat", no_execveat},
    {"no-write", no_write},
    {"no-exit", no_exit},
    {"allow-exec", allow_exec},
    {"hold-listener", hold_listener},
    {"approve-self", approve_self},
    {0},
};
