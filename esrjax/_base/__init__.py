"""What everything rests on: errors, atomic writes, threads, and compiling for a device."""
