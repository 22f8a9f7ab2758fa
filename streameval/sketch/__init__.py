"""Sorted scores with class weights, and the kernel that keeps running figures over them."""
