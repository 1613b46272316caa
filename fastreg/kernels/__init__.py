"""All compiled code. Kernels take buffers, return a status, and never warn or print."""
