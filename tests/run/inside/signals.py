"""Print the number of each signal, until SIGTERM."""

import signal

signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
print("ready", flush=True)
while (number := signal.sigwait(signal.valid_signals())) != signal.SIGTERM:
    print(int(number), flush=True)
