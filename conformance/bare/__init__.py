"""The conformance agent as a kernel of its own, in ring 0 under the unmodified hypervisor."""
