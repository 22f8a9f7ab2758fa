"""Sorted scores with class weights, and the kernel that keeps running figures over them.

A batch of rows goes into a sketch, with NumPy:

    sketch      the bins of both classes, exact up to `max_bins` distinct scores
    tally       one class's side of a sketch
    keys        the keys by which close scores share a bin
    sorting     sorts a batch, with the help of `two_cores`
    sums        sums from which rows can be taken back exactly

Single rows go through the kernel, so that figures can be read after each of them:

    interface   what a kernel does; read this first
    kernel      chooses between the compiled one (`_compiled.pyx`) and its twin in `portable/`
    packed      a row as the kernel holds it, and `ring` reads and writes many of those at once
"""
