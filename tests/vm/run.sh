#!/bin/bash
# run.sh BUILD COMMAND...: runs the command in the checkout, in QEMU, on Debian's stock kernel.
# The guest has no network. It sees this machine's /usr, the checkout and BUILD read-only.
set -euo pipefail
PATH=$PATH:/usr/sbin:/sbin
build=$1
shift
vm=$build/vm
modules=(virtio_pci virtio_blk 9pnet_virtio 9p crc32c_generic ext4 overlay)

check_tools() {
    for program in qemu-system-x86_64 busybox cpio depmod mkfs.ext4 apt-get; do
        command -v $program > /dev/null || {
            echo "$program is missing: apt-get install qemu-system-x86 busybox-static cpio kmod" >&2
            exit 1
        }
    done
}

fetch_kernel() {
    local package
    package=$(apt-cache depends linux-image-amd64 | awk '$1 == "Depends:" { print $2 }')
    rm -rf "$vm"
    mkdir -p "$vm"
    (cd "$vm" && apt-get download "${package:?Debian has the package linux-image-amd64}")
    dpkg-deb -x "$vm"/*.deb "$vm/kernel.part"
    [ -d "$vm/kernel.part/lib" ] || ln -s usr/lib "$vm/kernel.part/lib"
    depmod -b "$vm/kernel.part" "$(ls "$vm/kernel.part/lib/modules")"
    mv "$vm/kernel.part" "$vm/kernel"
    rm "$vm"/*.deb
}

make_initrd() {
    local root=$vm/initrd number=100 module
    rm -rf "$root"
    mkdir -p "$root/modules"
    cp "$(command -v busybox)" tests/vm/init "$root"
    modprobe -d "$vm/kernel" -S "$(ls "$vm/kernel/lib/modules")" --show-depends -a "${modules[@]}" |
        awk '$1 == "insmod" && !seen[$2]++ { print $2 }' | while read -r module; do
        cp "$module" "$root/modules/$((number++))-${module##*/}"
    done
    echo "cd /checkout && exec tests/vm/guest.sh ${*@Q}" > "$root/command"
    (cd "$root" && find . | cpio --quiet -o -H newc) > "$vm/initrd.cpio"
}

# The disk starts with what anyone may read of /etc.
make_disk() {
    rm -rf "$vm/disk" "$vm/root"
    mkdir "$vm/root"
    find /etc ! -perm -o=r -prune -o -print | cpio --quiet -pdm "$vm/root"
    mkfs.ext4 -q -d "$vm/root" "$vm/disk" 8G > /dev/null
    rm -rf "$vm/root"
}

boot() {
    local shares=() share
    for share in usr=/usr checkout="$PWD" build="$build"; do
        shares+=(-virtfs
            "local,path=${share#*=},mount_tag=${share%%=*},security_model=none,readonly=on")
    done
    timeout --foreground 3h qemu-system-x86_64 -accel tcg -cpu Nehalem \
        -smp 2 -m 4G -nodefaults -nic none -display none -serial stdio -no-reboot "${shares[@]}" \
        -drive "file=$vm/disk,format=raw,if=virtio,cache=unsafe" -initrd "$vm/initrd.cpio" \
        -kernel "$vm"/kernel/boot/vmlinuz-* -append 'console=ttyS0 loglevel=1 panic=-1' \
        < /dev/null | tee "$vm/console.txt"
    rm "$vm/disk"
}

check_tools
[ -d "$vm/kernel" ] || fetch_kernel
make_initrd "$@"
make_disk
boot
grep -q '^the guest passed' "$vm/console.txt"
