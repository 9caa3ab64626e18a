#!/bin/bash
# guest.sh COMMAND...: process 1 of the guest. Does what systemd would, and runs the command.
export PATH=/usr/local/bin:/usr/sbin:/usr/bin HOME=/root LANG=C.UTF-8
export SIGNOFF_BINARY=/build/signoff SIGNOFF_TEST_DEADLINE=180
export PYTHONPATH=tests/e2e:tests/vm
export PYTEST_ADDOPTS="-p e2e_fixtures -p delegate --noconftest -p no:cacheprovider --color=no"

prepare() {
    mount -t proc proc /proc
    mount -t sysfs sys /sys
    mount -t cgroup2 -o nsdelegate cgroup /sys/fs/cgroup
    mkdir /dev/pts /dev/shm
    mount -t devpts -o ptmxmode=666 pts /dev/pts
    mount -t tmpfs shm /dev/shm
    ln -s /proc/self/fd /dev/fd
    mount --make-rshared /
    hostname localhost
    busybox ip link set lo up
    echo '+cpu +cpuset +memory +pids' > /sys/fs/cgroup/cgroup.subtree_control
}

echo "the guest runs Linux $(uname -r)"
(set -e; prepare; "$@")
status=$?
[ $status != 0 ] || echo 'the guest passed'
busybox poweroff -f
