#!/bin/sh
# Even a purge leaves the user vfl and /var/lib/vfl, which has the models and the ledgers.
set -e

if [ "$1" = remove ] && [ -d /run/systemd/system ]; then
    systemctl stop vfl-host.service 'vfl-serve@*.service'
fi
