"""Devices, hosts and preemption."""
