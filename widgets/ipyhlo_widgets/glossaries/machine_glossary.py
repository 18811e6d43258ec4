"""One sentence for each common instruction below HLO: of a kernel's MLIR, LLVM IR, x86, Arm, PTX and SASS."""

from __future__ import annotations

import functools
import re

_LLVM = {
    "load": "Reads a value from memory.",
    "store": "Writes a value to memory.",
    "getelementptr": "Works out an address from a pointer and indices. It reads no memory.",
    "phi": "Takes its value from whichever block ran last. A loop's counter is one.",
    "br": "Goes to another block, or to one of two by a condition.",
    "ret": "Returns from the function.",
    "call": "Calls a function. One named llvm.* is built in, and usually becomes a single instruction.",
    "f?add": "Adds.",
    "f?sub": "Subtracts.",
    "f?mul": "Multiplies.",
    "[fsu]div": "Divides, which takes several times as long as multiplying.",
    "[fsu]rem": "What is left after dividing.",
    "fneg": "Flips the sign.",
    "icmp": "Compares integers.",
    "fcmp": "Compares floats. An o condition is false if either is NaN, and a u condition true.",
    "select": "Picks one of two values by a condition, without a branch.",
    "shl|[al]shr": "Shifts bits, often to multiply or divide by a power of two.",
    "and|x?or": "A bitwise operation. Index arithmetic often becomes these.",
    "[sz]ext|trunc": "Widens or narrows an integer.",
    "fpext|fptrunc": "Widens or narrows a float.",
    "[su]itofp|fpto[su]i": "Converts between an integer and a float.",
    "bitcast": "Reads the same bits as another type, at no cost.",
    "addrspacecast": "Says which of the GPU's memories a pointer is in.",
    "insertelement": "Puts a scalar into one lane of a vector.",
    "extractelement": "Takes one lane of a vector.",
    "shufflevector": "Rearranges lanes. With a mask of zeros, it copies one to all.",
    "alloca": "Reserves room on the stack.",
}
_ASSEMBLY = {
    # x86
    r"v?fn?m(add|sub)\d*[ps][sd]": "Multiplies and adds with a single rounding.",
    r"v?add[ps][sd]": "Adds floats.",
    r"v?sub[ps][sd]": "Subtracts floats.",
    r"v?mul[ps][sd]": "Multiplies floats.",
    r"v?div[ps][sd]": "Divides floats, which takes several times as long as multiplying.",
    r"v?sqrt[ps][sd]": "Takes square roots.",
    r"v?r(sqrt|cp)\d*[ps][sd]": "Quickly estimates a reciprocal, or that of a square root.",
    r"v?m(ax|in)[ps][sd]": "Takes the larger or the smaller of two floats.",
    r"v?(cmp\w*[ps][sd]|u?comis[sd])": "Compares floats.",
    r"v?(round|rndscale)[ps][sd]": "Rounds to a whole number.",
    r"v?(andn?|x?or)p[sd]": "A bitwise operation on floats, as for a sign or a mask. With itself, xor gives zero.",
    r"v?mov([aulh]?[ps][sd]|dq[au]\d*|[dq])": "Copies between registers, or loads or stores if an operand is in [].",
    r"vp?broadcast\w+": "Copies one value to every lane of a vector.",
    r"v?p?blend\w+": "Picks each lane from one of two vectors, by a mask.",
    r"v?p?(shuf|perm|unpck|insert|extract|align)\w*": "Moves lanes within or between vectors.",
    r"vp?(gather|scatter)\w+": "Reads or writes each lane at an address of its own, which is slow.",
    r"v?cvt[a-z0-9]+2\w+": "Converts between types.",
    r"v?p(add|sub|mul|and|x?or|s[lr][la]|cmp|m[ai][xn])\w*": "Integer arithmetic on every lane of a vector.",
    "vzeroupper": "Clears the upper halves of the vector registers, so that older code runs at full speed.",
    "mov(abs|[sz]xd?)?": "Copies a value. With an operand in [], it loads or stores.",
    r"cmov\w+|csel": "Copies a value only if the last comparison says so, without a branch.",
    "lea|adrp": "Works out an address, or any such sum. It reads no memory.",
    "add|inc|sub|dec|neg|i?mul|madd": "Integer arithmetic, mostly on counters and addresses.",
    "sh[lr]x?|sar|ls[lr]|asr|and|x?or": "A bitwise operation. With itself, xor gives zero.",
    "cmp|test|subs": "Compares integers, for the branch that follows.",
    "jmp|b": "Goes to a label.",
    r"j[a-z]{1,3}|b\.\w+|[ct]bn?z": "Goes to a label if a condition holds. Backwards, it usually repeats a loop.",
    "push|pop": "Saves a register on the stack, or restores it.",
    "call|blr?": "Calls a function.",
    r"ret|EXIT|RET\S*": "Ends the function, or the thread.",
    r"nop|NOP": "Does nothing. It pads the code.",
    # Arm
    "ld[rp]|ldur|ld1r?": "Loads from memory.",
    "st[rp]|stur|st1": "Stores to memory.",
    "fml[as]|fn?m(add|sub)": "Multiplies and adds with a single rounding.",
    "f(add|sub|mul|div|sqrt|max|min|neg|abs)": "Float arithmetic. On v0.4s and its like, in four lanes at once.",
    # PTX, and in capitals SASS
    r"ld\.param\S*|U?LDC\S*": "Reads one of the kernel's arguments.",
    r"ld\.global\S*|LDG(\..*)?": "Loads from the GPU's main memory. Neighbouring threads should read neighbours.",
    r"st\.global\S*|STG\S*": "Stores to the GPU's main memory.",
    r"(ld|st)\.shared\S*|(LD|ST)S(\..*)?": "Reads or writes shared memory, which is quick, and common to a block.",
    r"(ld|st)\.local\S*|(LD|ST)L\S*": "Reads or writes a thread's own slow memory, as when registers spill.",
    r"(ld|st)matrix\S*|(LD|ST)SM\S*": "Moves a tile between shared memory and a warp's registers.",
    r"cp\.async\S*|LDGSTS\S*|UTMA\S*": "Copies to shared memory in the background.",
    r"(wg)?mma\S*|tcgen05\.mma\S*|[A-Z]+MMA\S*": "Multiplies small matrices on the tensor cores.",
    r"fma\.\S+|[FDH]FMA\S*": "Multiplies and adds with a single rounding.",
    r"(add|sub)\.\S+|U?[FDHI]ADD\S*|VIADD\S*": "Adds or subtracts.",
    r"mul\.\S+|[FDH]MUL\S*": "Multiplies.",
    r"mad\.\S+|U?IMAD\S*|U?LEA\S*": "Multiplies and adds integers, mostly for addresses.",
    r"(div|rem)\.\S+": "Divides. With approx or full, the result may be off in its last bits.",
    r"(ex2|lg2|rcp|r?sqrt|sin|cos|tanh)\.\S+|MUFU\S*": "A special function. With approx, or as MUFU, an estimate.",
    r"(max|min)\.\S+|[A-Z]+MNMX\S*": "Takes the larger or the smaller of two.",
    r"setp\.\S+|U?[FDHI]SETP\S*": "Compares, and sets a predicate, on which later instructions may depend.",
    r"selp\.\S+|[UF]?SEL\S*": "Picks one of two values by a predicate, without a branch.",
    r"(sh[lr]|and|x?or|bfe|prmt)\.\S+|U?(LOP3|SHF|PRMT)(\..*)?": "A bitwise operation, mostly on indices.",
    r"cvta\.\S+": "Says which of the GPU's memories a pointer is in.",
    r"cvt\.\S+|[FI]2[FI]\S*": "Converts between types.",
    r"mov\.\S+|U?MOV\S*|C?S2U?R\S*": "Copies a value, such as the number of the thread (tid) or its block (ctaid).",
    r"shfl\.\S+|SHFL\S*": "Takes a value from another thread of the warp, as in a reduction.",
    r"bar(rier)?\.\S+|BAR\S*": "Waits until every thread of the block has come here.",
    r"(atom|red)\.\S+|ATOM\S*|REDG?\.\S*": "Updates memory in one indivisible step. Threads do so in any order.",
    r"bra(\.uni)?|BRA\S*": "Goes to a label. After @, only the threads whose predicate holds do.",
    r"griddepcontrol\S*|ACQBULK": "Lets a kernel start early, and wait here for the results of the one before.",
}
_MLIR = {
    r"xla\.loop": "Runs its body for each index that a map gives this thread.",
    r"xla\.pure_call": "Computes one element of an instruction inside the fusion.",
    r"xla\.apply_indexing|affine\.apply": "Works out indices from a formula.",
    r"xla\.workgroup_id|gpu\.(block|thread)_id|tt\.get_program_id": "Says which share of the work this is.",
    r"scf\.for(all)?": "A loop. The values that it carries are its results.",
    r"scf\.if": "Runs one of two regions.",
    r"(scf|xla)\.yield": "Hands these values to the op that holds this region.",
    r"tensor\.extract": "Reads one element.",
    r"tensor\.insert": "Writes one element.",
    r"tt\.(load|store)": "Reads or writes a whole tile, through a tile of pointers.",
    r"tt\.dot": "Multiplies two tiles, and adds a third.",
    r"tt\.reduce": "Combines a tile's elements along one axis.",
    r"ttg\.convert_layout": "Changes which thread holds which element, often by way of shared memory.",
}
_TABLES = {"llvm": _LLVM, "asm": _ASSEMBLY, "sass": _ASSEMBLY, "mlir": _MLIR}


@functools.lru_cache(4_096)
def of_instruction(name: str, language: str) -> str:
    if language == "mlir" and name.startswith("llvm."):
        return of_instruction(name.removeprefix("llvm."), "llvm")
    said = next((said for names, said in _TABLES.get(language, {}).items() if re.fullmatch(names, name)), "")
    if said and language == "asm" and (form := re.fullmatch(r"v?(?!p)[a-z0-9]{3,}([ps])([sd])", name)):
        kind = "float32" if form[2] == "s" else "float64"
        return f"{said} Its ending {form[1]}{form[2]} means {'a vector of' if form[1] == 'p' else 'one'} {kind}."
    return said
