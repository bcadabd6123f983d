"""plait beside Open MPI and MPICH, in one run. `make bench` starts it."""
