#!/bin/sh
# The services run as the user vfl. None is started here, since each needs a file in /etc/vfl first.
set -e

[ "$1" = configure ] || exit 0
getent passwd vfl >/dev/null ||
    useradd --system --user-group --home-dir /var/lib/vfl --shell /usr/sbin/nologin vfl
[ -d /var/lib/vfl ] || install -d -o vfl -g vfl -m 700 /var/lib/vfl
[ ! -d /run/systemd/system ] || systemctl daemon-reload
