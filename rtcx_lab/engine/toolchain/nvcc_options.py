"""Every option of nvcc, and what becomes of it here: it is passed on, dropped or refused."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

Takes = Literal["nothing", "switch", "value", "values"]


@dataclass(frozen=True)
class Option:
    long: str
    short: str
    takes: Takes = "nothing"
    """A switch is true, or has the value true or false. Only `values` can be given more than once."""
    stage: Literal["compile", "link", "both", "none"] = "compile"
    """Options of stage `none` cannot change what device code does, or are always on here. They are dropped."""
    pattern: str = r".+"
    example: str = ""
    refusal: str = ""
    """Why it is refused, and what to do instead."""


def _listed(spellings: str, takes: Takes = "nothing", refusal: str = "") -> list[Option]:
    """Each word is `long:short`, or one name for both."""
    pairs = (word.partition(":") for word in spellings.split())
    return [Option(long, short or long, takes, "none", refusal=refusal) for long, _, short in pairs]


_COUNT = r"[0-9]{1,4}"
_HONOURED = (
    Option("gpu-architecture", "arch", "value", "both"),
    Option("generate-code", "gencode", "values", "both"),
    Option("gpu-code", "code", "values", "both"),
    Option("options-file", "optf", "values", "both"),
    Option("compiler-options", "Xcompiler", "values", "both"),
    Option("optimize", "O", "value", "both", "[0-9]", "3"),
    Option("define-macro", "D", "values"),
    Option("undefine-macro", "U", "values"),
    Option("include-path", "I", "values"),
    Option("system-include", "isystem", "values"),
    Option("pre-include", "include", "values"),
    Option("std", "std", "value", pattern=r"c\+\+(03|11|14|17|20|23)", example="c++17"),
    Option("relocatable-device-code", "rdc", "switch", "both"),
    Option("device-c", "dc"),
    Option("device-w", "dw"),
    Option("default-stream", "default-stream", "value", "both", "legacy|null|per-thread", "per-thread"),
    Option("device-debug", "G", stage="both"),
    Option("dopt", "dopt", "value", pattern="on", example="on"),
    Option("generate-line-info", "lineinfo", "switch", "both"),
    Option("use_fast_math", "use_fast_math", stage="both"),
    Option("fmad", "fmad", "switch", "both"),
    Option("ftz", "ftz", "switch", "both"),
    Option("prec-div", "prec-div", "switch", "both"),
    Option("prec-sqrt", "prec-sqrt", "switch", "both"),
    Option("maxrregcount", "maxrregcount", "value", "both", _COUNT, "32"),
    Option("ptxas-options", "Xptxas", "values", "both"),
    Option("jump-table-density", "jtd", "value", "both", _COUNT, "50"),
    Option("split-compile", "split-compile", "value", "both", _COUNT, "4"),
    Option("extra-device-vectorization", "extra-device-vectorization"),
    Option("device-stack-protector", "device-stack-protector", "switch"),
    Option("device-as-default-execution-space", "default-device"),
    Option("device-int128", "device-int128"),
    Option("device-float128", "device-float128"),
    Option("restrict", "restrict"),
    Option("disable-warnings", "w"),
    Option("diag-error", "diag-error", "values"),
    Option("diag-suppress", "diag-suppress", "values"),
    Option("diag-warn", "diag-warn", "values"),
)
_DROPPED_FOR_SOME_VALUES = (
    Option("Ofast-compile", "Ofc", "value", "none", "0", "0, since kernels here are always fully optimised"),
    Option("x", "x", "value", "none", "cu", "cu, since every source here is CUDA C++"),
    Option("machine", "m", "value", "none", "64", "64"),
    Option(
        "nvlink-options",
        "Xnvlink",
        "values",
        "none",
        r"([ ,]*(-v|--verbose|-w|--disable-warnings|-Werror|--?suppress-[a-z-]+-warning))+",
        "--verbose, which concerns messages alone",
    ),
    Option(
        "cudafe-options",
        "Xcudafe",
        "values",
        "none",
        r"(?!.*[ ,]-(?!-diag_|-display_error_number))(--diag_(suppress|warning|remark|error)|--display_error_number).*",
        "--diag_suppress=177, which concerns messages alone",
    ),
)
_DROPPED = (
    # Always on.
    *_listed("dlink-time-opt:dlto link-time-opt:lto gen-opt-lto minimal m64 keep-device-functions"),
    *_listed("expt-relaxed-constexpr extended-lambda expt-extended-lambda extensible-whole-program:ewp"),
    # The host's program, its compiler and its linker.
    *_listed(
        "compile:c link lib shared run device-link:dlink no-device-link:nodlink relocatable-link:r debug:g profile:pg "
        "no-exceptions:noeh allow-unsupported-compiler use-local-env force-cl-env-setup no-align-double "
        "forward-unknown-to-host-compiler forward-unknown-to-host-linker forward-unknown-opts "
        "augment-host-linker-script:aug-hls dont-use-profile:noprof"
    ),
    *_listed(
        "library:l library-path:L linker-options:Xlinker archive-options:Xarchive run-args compiler-bindir:ccbin "
        "archiver-binary:arbin cudart cudadevrt target-directory:target-dir host-linker-script:hls qpp-config",
        "values",
    ),
    *_listed("static-global-template-stub device-entity-has-hidden-visibility", "switch"),
    # The files that nvcc writes, and how it goes about it.
    *_listed(
        "generate-dependencies-with-compile:MD generate-nonsystem-dependencies-with-compile:MMD "
        "generate-dependency-targets:MP objdir-as-tempdir:objtemp keep save-temps verbose:v jobserver no-compress "
        "relocatable-ptx:reloc-ptx source-in-ptx:src-in-ptx"
    ),
    *_listed(
        "output-file:o output-directory:odir dependency-output:MF dependency-target-name:MT keep-dir time threads:t "
        "fdevice-time-trace input-drive-prefix:idp dependency-drive-prefix:ddp drive-prefix:dp compress-mode "
        "fatbin-options:Xfatbin frandom-seed split-compile-extended entries:e",
        "values",
    ),
    # Messages, and checks that only refuse more.
    *_listed(
        "Wreorder Wdefault-stream-launch Wmissing-launch-bounds Wext-lambda-captures-this Wno-deprecated-declarations "
        "Wno-deprecated-gpu-targets resource-usage:res-usage display-error-number:err-no "
        "no-display-error-number:no-err-no no-host-device-initializer-list:nohdinitlist "
        "no-host-device-move-forward:nohdmoveforward"
    ),
    *_listed("Werror optimization-info:opt-info ftemplate-backtrace-limit ftemplate-depth", "values"),
    *_listed("brief-diagnostics:brief-diag", "switch"),
)
OUTPUTS = ("cubin", "fatbin", "ptx", "ltoir")
_REFUSED = (
    *(
        Option(name, name, stage="none", refusal=f'to get that form, pass output="{name}" to rtcx.compile')
        for name in OUTPUTS
    ),
    *_listed(
        "cuda preprocess:E generate-dependencies:M generate-nonsystem-dependencies:MM fdevice-syntax-only dryrun "
        "clean-targets:clean list-gpu-code:code-ls list-gpu-arch:arch-ls help:h version:V",
        refusal="it makes nvcc build no code. Leave it out",
    ),
    *_listed("optix-ir compile-as-tools-patch:astoolspatch", refusal="such code cannot be launched here. Use nvcc"),
    *_listed("sanitize", "value", 'leave it out, and launch with k.guarded(check="memcheck")'),
    *_listed("libdevice-directory:ldir", "value", "NVRTC has its own libdevice. Leave it out"),
    *_listed("cicc-options:Xcicc", "values", "NVRTC cannot pass options to cicc. Leave it out"),
)
TABLE = (*_HONOURED, *_DROPPED_FOR_SOME_VALUES, *_DROPPED, *_REFUSED)
BY_NAME = {name: option for option in TABLE for name in (option.long, option.short)}
BY_NAME["fma"] = BY_NAME["fmad"]  # nvJitLink's spelling
