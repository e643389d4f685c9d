# The .deb and .rpm packages. mk/dist.sh runs nfpm in the tree that it laid out.
name: sbx
arch: ${ARCH}
version: ${VERSION}
maintainer: ${MAINTAINER}
section: utils
license: Apache-2.0
description: |
  Run a command in a sandbox
  sbx confines a command's access to files and to the network. It needs no
  root, no daemon and no container.
rpm:
  buildhost: localhost
overrides:
  deb:
    scripts: {postinstall: deb/postinst, postremove: deb/postrm}
contents:
  - {src: bin/sbx, dst: /usr/bin/sbx}
  - {src: share/man/man1/sbx.1.gz, dst: /usr/share/man/man1/sbx.1.gz}
  - {src: share/bash-completion/completions/sbx, dst: /usr/share/bash-completion/completions/sbx}
  - {src: share/fish/vendor_completions.d/sbx.fish, dst: /usr/share/fish/vendor_completions.d/sbx.fish}
  - {src: share/zsh/site-functions/_sbx, dst: /usr/share/zsh/vendor-completions/_sbx, packager: deb}
  - {src: share/zsh/site-functions/_sbx, dst: /usr/share/zsh/site-functions/_sbx, packager: rpm}
  - {src: deb/apparmor-profile, dst: /usr/share/sbx/apparmor-profile, packager: deb}
  - {src: share/doc/sbx, dst: /usr/share/doc/sbx, type: tree}
