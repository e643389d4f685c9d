package main

func initBackend() {}
