; Installs for the current user alone, so it never asks for elevation. `build` defines VERSION and
; NAME, the directory that holds the files.
Target amd64-unicode
RequestExecutionLevel user
ManifestDPIAware true
SetCompressor /SOLID lzma
AllowSkipFiles off

!include LogicLib.nsh
!include MUI2.nsh
!include WinMessages.nsh
!include WordFunc.nsh

Name Withy
OutFile "${NAME}-setup.exe"
InstallDir "$LOCALAPPDATA\Programs\Withy"

!define UNINSTALL_KEY "Software\Microsoft\Windows\CurrentVersion\Uninstall\Withy"
!define MUI_ICON withy.ico
!define MUI_UNICON withy.ico
!insertmacro MUI_PAGE_WELCOME
!insertmacro MUI_PAGE_INSTFILES
!insertmacro MUI_PAGE_FINISH
!insertmacro MUI_UNPAGE_CONFIRM
!insertmacro MUI_UNPAGE_INSTFILES
!insertmacro MUI_LANGUAGE English

; Takes $INSTDIR out of the user's PATH, and with ADD puts it at the end. NSIS would cut a long
; value short, or read it as empty, so such a PATH is left alone.
!macro EditPath ADD
  ClearErrors
  ReadRegStr $0 HKCU Environment Path
  StrLen $1 ";$0;;$INSTDIR"
  ${If} ${Errors}
    ; It is absent or too long, and only the key's listing tells which.
    StrCpy $2 0
    ${Do}
      EnumRegValue $3 HKCU Environment $2
      ${IfThen} $3 == Path ${|} StrCpy $1 ${NSIS_MAX_STRLEN} ${|}
      IntOp $2 $2 + 1
    ${LoopUntil} ${Errors}
  ${EndIf}
  IntOp $1 $1 + 1
  ${If} $1 >= ${NSIS_MAX_STRLEN}
    MessageBox MB_ICONINFORMATION "Your PATH is too long to edit safely. Please see to its entry for $INSTDIR yourself." /SD IDOK
  ${Else}
    ${WordReplace} ";$0;" ";$INSTDIR;" ";" "+" $0
    StrCpy $0 $0 -1 1
    !if ${ADD}
      ${If} $0 == ""
        StrCpy $0 $INSTDIR
      ${Else}
        StrCpy $0 "$0;$INSTDIR"
      ${EndIf}
    !endif
    ${If} $0 == ""
      DeleteRegValue HKCU Environment Path
    ${Else}
      WriteRegExpandStr HKCU Environment Path $0
    ${EndIf}
    SendMessage ${HWND_BROADCAST} ${WM_SETTINGCHANGE} 0 "STR:Environment" /TIMEOUT=5000
  ${EndIf}
!macroend

Section
  SetOutPath $INSTDIR
  File "${NAME}\*"
  File withy.ico
  WriteUninstaller "$INSTDIR\uninstall.exe"
  !insertmacro EditPath 1

  ; It is where the shortcut starts.
  SetOutPath $PROFILE
  CreateShortcut "$SMPROGRAMS\Withy.lnk" "$INSTDIR\withy.exe" ui "$INSTDIR\withy.ico"

  WriteRegStr HKCU "${UNINSTALL_KEY}" DisplayName Withy
  WriteRegStr HKCU "${UNINSTALL_KEY}" DisplayVersion "${VERSION}"
  WriteRegStr HKCU "${UNINSTALL_KEY}" DisplayIcon "$INSTDIR\withy.ico"
  WriteRegStr HKCU "${UNINSTALL_KEY}" UninstallString '"$INSTDIR\uninstall.exe"'
  WriteRegStr HKCU "${UNINSTALL_KEY}" QuietUninstallString '"$INSTDIR\uninstall.exe" /S'
  WriteRegDWORD HKCU "${UNINSTALL_KEY}" NoModify 1
  WriteRegDWORD HKCU "${UNINSTALL_KEY}" NoRepair 1
SectionEnd

; Deletes by name, because the directory may hold files of the user's.
Section Uninstall
  Delete "$INSTDIR\withy.exe"
  ${If} ${FileExists} "$INSTDIR\withy.exe"
    SetErrorLevel 1
    Abort "Withy is running. Quit the dashboard, run `withy stop --all`, and try again."
  ${EndIf}
  Delete "$INSTDIR\completions.ps1"
  Delete "$INSTDIR\LICENSE-APACHE"
  Delete "$INSTDIR\LICENSE-MIT"
  Delete "$INSTDIR\THIRD-PARTY"
  Delete "$INSTDIR\uninstall.exe"
  Delete "$INSTDIR\withy.ico"
  RMDir $INSTDIR
  Delete "$SMPROGRAMS\Withy.lnk"
  DeleteRegKey HKCU "${UNINSTALL_KEY}"
  !insertmacro EditPath 0
SectionEnd
