"""The steps that the GPU compiler chose for a kernel."""


def nvidia_plan(backend, kernel, capability=80):
    is_planned = not backend.is_reference and not backend.is_amd and backend.capability in range(capability, 91)
    return kernel.asm["ttgir"] if is_planned else None
