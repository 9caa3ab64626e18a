/*
 * Runs a command under a seccomp listener that another process holds, as all programs are under
 * WSL2's mirrored networking. The holder ends with the command.
 */
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    struct sock_filter allow = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
    int command = (int)syscall(SYS_pidfd_open, getpid(), 0);
    if (argc < 2 || command < 0 || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 ||
        syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_NEW_LISTENER,
                &(struct sock_fprog){1, &allow}) < 0) {
        perror("cannot make a listener");
        return 1;
    }
    if (fork() == 0)
        return poll(&(struct pollfd){command, POLLIN, 0}, 1, -1) < 0;
    execv(argv[1], argv + 1);
    perror(argv[1]);
    return 1;
}
