#!/usr/bin/env bash
# The first process of a test host: boot.sh ROOT NAME [FOLDER MOUNT_POINT]...
# ROOT becomes /, and each FOLDER is lent read-only. The host dies when standard input closes.
set -euo pipefail
[ $$ = 1 ] || { echo "boot.sh must start in new namespaces" >&2; exit 1; }
root=$1 name=$2
shift 2

mount --bind "$root" "$root"
cd "$root"
while [ $# -gt 0 ]; do
    mkdir -p "./$2"
    mount --bind -o ro "$1" "./$2"
    shift 2
done

mkdir -p proc sys dev old-root
mount -t proc proc proc
mount -t sysfs -o ro sysfs sys
mount -t tmpfs -o mode=755 tmpfs dev
for device in null zero full random urandom tty; do
    touch "dev/$device"
    mount --bind "/dev/$device" "dev/$device"
done
mkdir dev/pts dev/shm
mount -t devpts -o newinstance,ptmxmode=666,mode=620,gid=5 devpts dev/pts
mount -t tmpfs tmpfs dev/shm
ln -s pts/ptmx dev/ptmx
ln -s /proc/self/fd dev/fd
ln -s fd/0 dev/stdin
ln -s fd/1 dev/stdout
ln -s fd/2 dev/stderr

pivot_root . old-root
umount --lazy /old-root
hostname "$name"
ip link set lo up

echo ready
cat >/dev/null  # while bash waits for this, it also reaps orphans
exit
