# The files come ready made, so no distribution's macros may rework them.
%global __os_install_post %{nil}
%global debug_package %{nil}
%global _build_id_links none

%global _binary_payload w6.gzdio
%global _buildhost withy
%global clamp_mtime_to_source_date_epoch 1
%global use_source_date_epoch_as_buildtime 1

Name:       withy
Version:    %{withy_version}
Release:    1
Summary:    Runs coding agents side by side, and never loses their work
License:    MIT OR Apache-2.0
Requires:   git-core >= 2.39
Recommends: bubblewrap xdg-utils
Suggests:   gh git-lfs openssh-clients

%description
Withy drives Codex, Claude Code, OpenCode, Copilot, Gemini or any command,
each in its own git worktree. It brings their changes into your checkout,
and removes their trees so that each can be brought back exactly.

%install
mkdir -p "%{buildroot}"
cp -R "$WITHY_STAGE" "%{buildroot}/usr"
gzip -9 --no-name "%{buildroot}"/usr/share/man/man1/*

%files
/usr/bin/withy
/usr/share/applications/withy.desktop
/usr/share/bash-completion/completions/withy
/usr/share/fish/vendor_completions.d/withy.fish
/usr/share/icons/hicolor/scalable/apps/withy.svg
/usr/share/withy
/usr/share/zsh/site-functions/_withy
%doc /usr/share/doc/withy
%doc /usr/share/man/man1/*
%license /usr/share/licenses/withy
