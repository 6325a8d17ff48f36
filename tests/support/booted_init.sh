# Becomes systemd, as process 1 of new namespaces: ROOT STORE CGROUP [VISIBLE...]
# ROOT is not written to. systemd sees only CGROUP, and can set no sysctl but its network's.
set -eu
root=$1 store=$2 cgroup=$3 new=$2/merged
shift 3
read -r outer_pid _ </proc/self/stat # /proc is still the machine's.

read_only() { mount --bind "$1" "$2" && mount -o remount,bind,ro "$2"; }

mkdir "$store/upper" "$store/work" "$new"
mount -t overlay -o "lowerdir=$root,upperdir=$store/upper,workdir=$store/work" overlay "$new"
for path; do mkdir -p "$new$path" && read_only "$path" "$new$path"; done
mount -t tmpfs -o mode=755 tmpfs "$new/dev"
for name in null zero full random urandom tty; do
    touch "$new/dev/$name" && mount --bind "/dev/$name" "$new/dev/$name"
done
ln -s pts/ptmx "$new/dev/ptmx" # For units with PrivateDevices.
mount -t sysfs -o ro sysfs "$new/sys"
mount -t proc proc "$new/proc"
mount --bind "$new/proc/sys/net" "$new/proc/sys/net"
mount --rbind "$new/proc/sys" "$new/proc/sys" && mount -o remount,bind,ro "$new/proc/sys"
for name in sysrq-trigger irq bus; do
    [ ! -e "$new/proc/$name" ] || read_only "$new/proc/$name" "$new/proc/$name"
done
for name in sys-fs-fuse-connections sys-kernel-config sys-kernel-debug sys-kernel-tracing; do
    ln -s /dev/null "$new/etc/systemd/system/$name.mount" # These would be the machine's own.
done
echo booted.test >"$new/etc/hostname"
printf '127.0.0.1 localhost\n127.0.1.1 booted.test\n' >"$new/etc/hosts"

echo 0 >"$cgroup/cgroup.procs"
cd "$new" && mkdir old && pivot_root . old && umount --lazy /old && cd /
echo "$outer_pid"
exec env -i container=test unshare --cgroup sh -c '
    mount -t cgroup2 cgroup2 /sys/fs/cgroup &&
    exec setpriv --bounding-set \
        -sys_module,-sys_time,-sys_boot,-sys_rawio,-mknod,-syslog,-audit_control,-audit_read,-bpf \
        /lib/systemd/systemd' </dev/null >/dev/null
