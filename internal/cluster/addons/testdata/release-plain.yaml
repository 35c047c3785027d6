name: release
