#cloud-config
# User-data for a stock Ubuntu, Debian or Amazon Linux image. It holds no secret.
# It installs the package, and the agent then downloads everything else.
#
# Set the cluster and the profile, and the URL and SHA-256 of the deb or rpm
# that `make dist` made for this architecture.
write_files:
  - path: /etc/nodeboot/agent.yaml
    permissions: "0644"
    content: |
      cluster: demo
      profile: worker
  - path: /var/lib/cloud/scripts/per-instance/install-nodeboot
    permissions: "0755"
    content: |
      #!/bin/sh
      set -eu
      url='https://downloads.example.com/nodeboot_amd64.deb'
      sha256='0000000000000000000000000000000000000000000000000000000000000000'

      dir=$(mktemp -d)
      trap 'rm -rf "$dir"' EXIT
      package=$dir/nodeboot.${url##*.}

      install_package() {
        curl --fail --silent --show-error --location --connect-timeout 10 --output "$package" "$url" || return
        echo "$sha256  $package" | sha256sum --check --quiet || return
        case $package in
          *.deb) dpkg --install "$package" ;;
          *) rpm --upgrade --replacepkgs "$package" ;;
        esac
      }

      # This runs on the first boot only, so it outlasts a download that fails
      # and a package database that unattended-upgrades has locked.
      until install_package; do
        echo "nodeboot: $url is not installed yet; trying again" >&2
        sleep 5
      done
      systemctl --no-block start nodeboot.service
