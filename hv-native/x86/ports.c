/*
 * The I/O ports that restart the machine, put it to sleep, mask address line 20, configure the
 * chipset or serve the trusted console. The OS has every other port to itself.
 *
 * An access of several bytes exits if any of them is trapped, and is judged byte by byte.
 */
#include "os.h"

#define KEYBOARD_COMMAND_PORT 0x64
#define KEYBOARD_WRITE_OUTPUTS 0xd1
#define KEYBOARD_MASK_A20 0xdd
/* Each clear bit of the lower four pulses an output. The lowest is reset. */
#define KEYBOARD_PULSE 0xf0
#define KEYBOARD_NOTHING 0xff

#define SYSTEM_CONTROL_PORT 0x92
#define SYSTEM_CONTROL_RESET 1
#define SYSTEM_CONTROL_A20 2
#define RESET_CONTROL_RESET 4

/* AMD's chipsets: a window on the registers that place the ACPI ports. */
#define POWER_MANAGEMENT_DATA_PORT 0xcd7
/* QEMU's firmware configuration device does DMA that passes no IOMMU. */
#define FIRMWARE_DMA_PORT 0x514
#define FIRMWARE_DMA_PORTS 8
/* Intel's chipsets up to 2014: the TCO watchdog, which resets the machine with no exit. */
#define WATCHDOG_PORT (acpi_power.timer_port + 0x58U)
#define WATCHDOG_PORTS 0x20

_Alignas(MB_PAGE_SIZE) uint8_t ports_trapped[3 * MB_PAGE_SIZE];

static bool has_firmware_dma;
/* What the OS last wrote to PCI_ADDRESS_PORT. The real port is set for each access. */
static _Atomic uint32_t pci_address;

static bool is_closed(unsigned port)
{
	return port - PCI_ADDRESS_PORT < 8 || port - COM3 < 8 ||
	       port == POWER_MANAGEMENT_DATA_PORT || port - WATCHDOG_PORT < WATCHDOG_PORTS ||
	       (has_firmware_dma && port - FIRMWARE_DMA_PORT < FIRMWARE_DMA_PORTS);
}

static void trap(unsigned port, unsigned count)
{
	for (; port != 0 && count > 0; port++, count--)
		ports_trapped[port / 8] |= BIT(port % 8);
}

void ports_boot(void)
{
	has_firmware_dma = in_virtual_machine();
	for (unsigned port = 0; port <= UINT16_MAX; port++) {
		if (is_closed(port))
			trap(port, 1);
	}
	trap(KEYBOARD_COMMAND_PORT, 1);
	trap(SYSTEM_CONTROL_PORT, 1);
	trap(acpi_power.reset_port, 1);
	trap(acpi_power.control_ports[0], 2);
	trap(acpi_power.control_ports[1], 2);
}

static bool is_pci_data(uint16_t port, unsigned size)
{
	return port >= PCI_DATA_PORT && port + size <= PCI_DATA_PORT + 4;
}

static bool asks_for_restart(unsigned port, uint8_t byte)
{
	return (port == RESET_CONTROL_PORT && byte & RESET_CONTROL_RESET) ||
	       (port == SYSTEM_CONTROL_PORT && byte & SYSTEM_CONTROL_RESET) ||
	       (port == KEYBOARD_COMMAND_PORT && byte >= KEYBOARD_PULSE && !(byte & 1)) ||
	       (acpi_power.reset_port && port == acpi_power.reset_port &&
		byte == acpi_power.reset_value);
}

/* Waking from sleep would start the OS with no hypervisor under it. */
static bool asks_for_sleep(unsigned port, uint8_t byte)
{
	for (unsigned i = 0; i < COUNT(acpi_power.control_ports); i++) {
		unsigned control = byte << 8;

		if (!acpi_power.control_ports[i] || port != acpi_power.control_ports[i] + 1U ||
		    !(control & SLEEP_ENABLE))
			continue;
		if ((int)(control >> SLEEP_TYPE_SHIFT & 7) == acpi_power.off_types[i])
			power_off();
		console_say("refused to sleep");
		return true;
	}
	return false;
}

/* With line 20 masked, an access that the nested tables allow would land a mebibyte lower. */
static bool may_mask_a20(unsigned port, uint8_t byte)
{
	if (port == KEYBOARD_COMMAND_PORT)
		return byte == KEYBOARD_WRITE_OUTPUTS || byte == KEYBOARD_MASK_A20 ||
		       (byte >= KEYBOARD_PULSE && byte != KEYBOARD_NOTHING);
	return port == SYSTEM_CONTROL_PORT && !(byte & SYSTEM_CONTROL_A20);
}

static bool allows_write(uint16_t first, unsigned size, uint32_t value)
{
	bool allowed = true;

	for (unsigned port = first; port < first + size; port++, value >>= 8) {
		if (asks_for_restart(port, value))
			power_restart();
		if (asks_for_sleep(port, value) || may_mask_a20(port, value) || is_closed(port))
			allowed = false;
	}
	return allowed;
}

uint32_t ports_os_read(uint16_t port, unsigned size)
{
	if (port == PCI_ADDRESS_PORT && size == 4)
		return pci_address;
	if (is_pci_data(port, size))
		return pci_os_read(pci_address, port - PCI_DATA_PORT, size);
	return port + size > COM3 && port < COM3 + 8 ? UINT32_MAX : port_read(port, size);
}

void ports_os_write(uint16_t port, unsigned size, uint32_t value)
{
	if (port == PCI_ADDRESS_PORT && size == 4)
		pci_address = value;
	else if (is_pci_data(port, size))
		pci_os_write(pci_address, port - PCI_DATA_PORT, size, value);
	else if (allows_write(port, size, value))
		port_write(port, size, value);
}
