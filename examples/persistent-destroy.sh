#!/bin/sh
# Erases the buffer that persistent-create.sh made.
#BB destroy_persistent name=reference
