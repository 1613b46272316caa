"""All compiled code. Kernels take buffers, return a status, and never warn or print."""

# Until glibc has freed one large block, it gives the heap back after every fit, and the page faults
# of the next can double its time. This block is never touched, so it costs nothing.
bytes(30 << 20)
