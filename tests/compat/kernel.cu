__global__ void idle()
{
}

extern "C" void launch_kernel()
{
    idle<<<1, 1>>>();
}
