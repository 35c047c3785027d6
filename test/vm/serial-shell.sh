#!/bin/bash
# serial-shell.sh ROOT gives the system under ROOT the shell by which tests reach it.
# Each request is a script, and each reply its exit code and output, on one line.
set -euo pipefail
cd "$1"

# The kernel's command line sets SHELL_PORT.
cat >usr/local/sbin/serial-shell <<'END'
#!/bin/bash
until [ -c "$SHELL_PORT" ]; do sleep 1; done
exec <>"$SHELL_PORT" >&0
stty raw -echo
echo booted
while read -r script; do
  output=$(bash -euo pipefail -c "$(base64 --decode <<<"$script")" 2>&1 </dev/null)
  echo "$? $(printf %s "$output" | base64 --wrap=0)"
done
END
chmod +x usr/local/sbin/serial-shell
cat >etc/systemd/system/serial-shell.service <<'END'
[Service]
ExecStart=/usr/local/sbin/serial-shell
END
mkdir -p etc/systemd/system/multi-user.target.wants
ln -s ../serial-shell.service etc/systemd/system/multi-user.target.wants/
