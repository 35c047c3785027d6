#!/bin/sh
# Turns what `git describe` says into a package's version, so that dpkg and rpm take a later commit
# for an upgrade. They would take v1.2.0-3-gabc for a release candidate, which comes before v1.2.0.
#
#   SOURCE_DATE_EPOCH=TIME version.sh VERSION
set -eu

case $1 in
'' | *[!A-Za-z0-9.+-]*)
	echo "the version \"$1\" must be made of letters, digits and . + -" >&2
	exit 1
	;;
v[0-9]*) echo "${1#v}" | sed -E 's/-([0-9]+)-(g[0-9a-f]+(-dirty)?)$/+\1.\2/; s/(\+.*)-dirty$/\1.dirty/; s/-dirty$/+0.dirty/' ;;
# With no tag to count from, the commit's time gives the order.
*) echo "0.0.0+git$SOURCE_DATE_EPOCH.$(echo "$1" | tr +- ..)" ;;
esac
