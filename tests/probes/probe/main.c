#include "probe.h"

long must(long result, const char *call) {
    if (result < 0) {
        perror(call);
        _exit(99);
    }
    return result;
}

int status_of(pid_t child) {
    int status;
    MUST(waitpid(child, &status, __WALL));
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

pid_t start(char **argv) {
    pid_t child = MUST(fork());
    if (child == 0)
        MUST(execvp(argv[0], argv));
    return child;
}

int main(int argc, char **argv) {
    const struct verb *tables[] = {exec_verbs, race_verbs, filter_verbs, trace_verbs, restart_verbs, transfer_verbs, NULL};
    setbuf(stdout, NULL);
    for (const struct verb **table = tables; argc > 1 && *table; table++)
        for (const struct verb *verb = *table; verb->name; verb++)
            if (!strcmp(verb->name, argv[1]))
                return must(verb->run(argv + 2), verb->name);
    fputs("probe: no such verb\n", stderr);
    return 2;
}
