#!/bin/sh
# Runs the tests in namespaces of their own: the servers see only a loopback, know a test user that
# the machine does not, and end with the tests.
set -eu

if [ "${1:-}" = --inside ]; then
    shift
    ip link set lo up
    ip address add 127.0.0.2/8 dev lo # with 127.0.0.1 alone, AI_ADDRCONFIG finds no IPv4
    hostname localhost
    mount -t tmpfs -o mode=755 tmpfs /run
    mkdir /run/sshd
    { cat /etc/passwd; echo 'signoff-test:*:61001:61001::/run:/bin/sh'; } > /run/passwd
    { cat /etc/group; echo 'signoff-test:*:61001:'; } > /run/group
    mount --bind /run/passwd /etc/passwd
    mount --bind /run/group /etc/group
    PYTHONPATH=tests/e2e "$PYTHON" -m pytest -p e2e_fixtures tests/remote "$@"
    exit
fi

PATH=$PATH:/usr/sbin:/sbin
[ "$(id -u)" = 0 ] || { echo "make test-remote needs root" >&2; exit 1; }
for program in sshd ssh munged slurmctld slurmd srun debootstrap ip; do
    command -v $program > /dev/null || {
        echo "$program is missing: apt-get install openssh-server slurmctld slurmd slurm-client" \
            "munge debootstrap iproute2" >&2
        exit 1
    }
done
if [ ! -f "$SIGNOFF_IMAGE" ]; then
    root=$(mktemp -d -p /var/tmp)
    chmod 755 "$root"
    unshare --mount debootstrap --variant=minbase --include=python3 bookworm "$root"
    tar -C "$root" -cf "$SIGNOFF_IMAGE.part" .
    mv "$SIGNOFF_IMAGE.part" "$SIGNOFF_IMAGE"
    rm -rf --one-file-system "$root"
fi
exec unshare --net --uts --mount --pid --fork --kill-child --mount-proc "$0" --inside "$@"
