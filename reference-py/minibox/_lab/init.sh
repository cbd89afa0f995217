#!/bin/busybox sh
# The first process on the lab image. The serial line chooses the conformance agent or a shell,
# since only one of the two can have the monitor's token. conformance/remote.py reads these words.

/bin/busybox --install -s /bin
export PATH=/bin HOME=/root
mkdir -p /proc /sys /run /tmp /root
mount -t devtmpfs devtmpfs /dev
mount -t proc proc /proc
mount -t sysfs sysfs /sys
for online in /sys/devices/system/cpu/cpu*/online; do
	[ -e "$online" ] && echo 1 >"$online"
done
# The earliest interrupt leaves the most room in the FIFO.
echo 1 >/sys/class/tty/ttyS0/rx_trig_bytes
cd /root

cpu() {
	sed -n "/^$1[[:space:]]*: */ { s///p; q }" /proc/cpuinfo
}

describe() {
	echo "CPU: $(cpu 'model name') (family $(cpu 'cpu family'), model $(cpu model)," \
		"stepping $(cpu stepping)), $(nproc) online."
	echo "Microcode: $(cpu microcode)."
	echo "Board: $(cd /sys/class/dmi/id && echo $(cat sys_vendor product_name bios_version))."
	echo "Firmware: $minibox_firmware. Linux: $(uname -r)."
	echo "Image: $minibox_image."
	echo "Features: $(cpu flags)."
}

agent() {
	stty raw -echo
	while printf 'minibox-lab: agent ready\r\n'; do
		sleep 3
	done &
	# Multiboot puts the hypervisor at 8 MiB. Under UEFI only its own message tells where it is.
	[ "$minibox_firmware" = BIOS ] && address=0x800000
	minibox-agent "$(describe 2>/dev/null)" $address
	printf 'minibox-lab: stopped: the agent ended with status %d\r\n' $?
	kill $!
}

shell() {
	minibox-keeper
	while true; do
		setsid cttyhack sh
	done
}

word=
until [ "$word" = agent ] || [ "$word" = shell ]; do
	echo 'minibox-lab: type agent or shell'
	read -r -t 3 word address
done
$word
while true; do
	sleep 3600
done
