"""Keeps a worker's jobs within the memory of its machine or container."""

from django.conf import settings

from engine.backends.cores import available_memory
from engine.growth.compute import DEFAULT_MEMORY, PROGRAM_BYTES


def job_slots() -> int:
    """As many as were asked for, if each can have the default budget beside the worker itself."""
    that_fit = (available_memory() - PROGRAM_BYTES) // DEFAULT_MEMORY
    return max(1, min(int(settings.JOB_SLOTS), that_fit))


def memory_a_slot() -> int:
    """No job gets a greater budget, whatever its compute profile asks for."""
    return available_memory() // job_slots()
