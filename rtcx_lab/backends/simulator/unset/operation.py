"""One decoded instruction, as the rules for unset values see it."""

from __future__ import annotations

from dataclasses import dataclass, field

from rtcx_lab.backends.simulator.machine.code import Block, Step
from rtcx_lab.backends.simulator.machine.decoder import Decoder
from rtcx_lab.backends.simulator.machine.registers import Register
from rtcx_lab.backends.simulator.machine.shadows import Shadow
from rtcx_lab.backends.simulator.machine.threads import Group
from rtcx_lab.backends.simulator.machine.unwritten import Use
from rtcx_lab.backends.simulator.unset.registers import assign, every_bit, shadow_of
from rtcx_lab.formats.ptx.syntax import Operand


@dataclass(eq=False)
class Operation:
    decoder: Decoder
    block: Block
    index: int | None
    """Its place among the block's steps, or None if it ends the block."""
    suspects: set[Register] = field(default_factory=set)
    """The routine's registers that can be unset."""
    fillers: set[int] = field(default_factory=set)
    """For a store, the elements that are overwritten at once."""

    @property
    def modifiers(self) -> tuple[str, ...]:
        return self.decoder.instruction.modifiers

    @property
    def sources(self) -> list[Register]:
        """Those that can be unset, apart from addresses."""
        decoder = self.decoder
        return [each for each in dict.fromkeys(decoder.reads) if each in self.suspects and each in decoder.values]

    @property
    def addresses(self) -> list[Register]:
        return [each for each in self.decoder.addresses if each in self.suspects]

    @property
    def results(self) -> list[Register]:
        return [each for each in self.decoder.writes if each in self.suspects]

    def again(self) -> Decoder:
        """A decoder that can read the operands once more."""
        decoder = self.decoder
        return Decoder(decoder.instruction, decoder.site, decoder.names, decoder.needs)

    def register(self, operand: Operand) -> Register | None:
        """The register that an operand names, if it can be unset."""
        meaning = self.decoder.meaning(operand)
        return meaning if isinstance(meaning, Register) and meaning in self.suspects else None

    def shadow(self, group: Group, register: Register | None) -> Shadow | None:
        """Of the bits that the instruction reads, which may be fewer than the register has."""
        shadow = None if register is None else shadow_of(group, register)
        if shadow is None or register is None or (dtype := self.decoder.values.get(register)) is None:
            return shadow
        if dtype.itemsize == register.dtype.itemsize:
            return shadow
        bits = shadow.bits & every_bit(dtype)
        return Shadow(bits, shadow.origins) if bits.any() else None

    def using(self, registers: list[Register], use: Use) -> Step:
        """A step that reports any of these registers that is unset."""
        site = self.decoder.site

        def check(group: Group) -> None:
            if group.frame.unset:
                for register in registers:
                    if (shadow := self.shadow(group, register)) is not None:
                        group.batch.unset.log.report(group, site, use, shadow)

        return check

    def setting_results(self) -> Step:
        results = self.results

        def set_results(group: Group) -> None:
            if group.frame.unset:
                for register in results:
                    assign(group, register, None)

        return set_results


def in_turn(first: Step, second: Step) -> Step:
    def step(group: Group) -> None:
        first(group)
        second(group)

    return step
