#!/bin/sh
# Stands in for ssh, so that Ansible reaches a lab's hosts. Its last two arguments are the host and the command.
shift $(($# - 2))
exec daclab exec "$1" -- sh -c "$2"
