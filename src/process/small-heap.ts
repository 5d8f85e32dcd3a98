import { setFlagsFromString } from 'node:v8';

// V8 sizes its heap for the machine. That memory is better left to tofu, which shares the pod's limit.
// A program imports this first, since the young generation grows while the other modules load, and does not shrink.
setFlagsFromString('--semi-space-growth-factor=1');
setFlagsFromString('--heap-growing-percent=30');
