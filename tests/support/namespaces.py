"""The start of a shell script that builds a private network, to be run under `unshare`."""


def private_internet(name_server):
    """A namespace `internet` at the far end of the link `uplink`, and a resolv.conf of our own."""
    return f"""
mount -t tmpfs tmpfs /run
mount -t tmpfs tmpfs /dev/shm
echo 'nameserver {name_server}' >/run/resolv.conf
resolv="$(realpath -m /etc/resolv.conf)"
[ -e "$resolv" ] || install -D /dev/null "$resolv"
mount --bind /run/resolv.conf "$resolv"

ip netns add internet
ip link add uplink type veth peer name uplink netns internet
"""
