// What takes the place of host code that device code can see.
#pragma once

namespace __rtcx {

template <class...>
struct never { static const bool value = false; };

// A parameter that no argument fits.
template <unsigned>
struct unmatched { explicit unmatched() = default; };

// A library's class, such as std::string, as a result or behind a pointer. Only its existence is known.
template <unsigned Number>
struct unreadable {
  static_assert(never<unreadable>::value, "rtcx: a class of the host's library");
};

template <class... Elements>
struct host_list {
  static_assert(never<Elements...>::value, "rtcx: whether a braced list fits a class of the host's library");
};

// The same as a parameter, where all that matters is what converts to it.
template <unsigned>
struct host_class {
  __device__ host_class();
  template <class T, class = typename host_list<T>::type>
  __device__ host_class(std::initializer_list<T>);
};

template <unsigned>
struct host_text {
  __device__ host_text();
  __device__ host_text(const char*);
};

// Whether a constructor's arguments are one object of its own class, which the copy constructor takes.
template <class Self, class... Arguments>
struct copies { static const bool value = false; };

template <class Self, class Argument>
struct copies<Self, Argument> { static const bool value = __is_base_of(Self, Argument); };

template <class Self, class Argument>
struct copies<Self, Argument&> : copies<Self, Argument> {};

}  // namespace __rtcx

// A host function stays declared, so that it takes part in overload resolution as it does under nvcc.
#define __RTCX_HOST __device__ __attribute__((deprecated("rtcx: host code")))
#define __RTCX_DEDUCED __RTCX_HOST inline
#define __RTCX_CONSTEXPR __host__ __device__
#define __RTCX_CLASS(number) ::__rtcx::host_class<number##u>
#define __RTCX_TEXT(number) ::__rtcx::host_text<number##u>
#define __RTCX_UNREADABLE(number) ::__rtcx::unreadable<number##u>
// nvcc lets one `const float` be computed from another. NVRTC does only if the other is constexpr.
#define __RTCX_FOLDED constexpr

// A host variable keeps its type, for sizeof and decltype, and has no definition.
#define __RTCX_SAMPLE static __device__
#define __RTCX_RENAMED(name, number) __rtcx_##name##_##number
#define __RTCX_VARIABLE(name, number) extern __RTCX_HOST decltype(__RTCX_RENAMED(name, number)) name;

// A virtual function needs a body for the table, and the table's pointer is part of the layout.
#define __RTCX_TRAP { __trap(); __builtin_unreachable(); }

// The rest stand in for declarations that need the host's headers.
#define __RTCX_OVERRIDE(number) __device__ void __rtcx_virtual_##number() {}
#define __RTCX_VIRTUAL(number) virtual __RTCX_OVERRIDE(number)
#define __RTCX_PURE(number) __device__ virtual void __rtcx_virtual_##number() = 0;
#define __RTCX_OVERLOAD(name, number) __device__ void name(::__rtcx::unmatched<number>);

// A class with a constructor is no aggregate, has no implicit default constructor, and lends out its tail padding.
#define __RTCX_CONSTRUCTOR(name, number) __device__ explicit name(::__rtcx::unmatched<number>);
#define __RTCX_DELETED(name, number) __device__ explicit name(::__rtcx::unmatched<number>) = delete;
#define __RTCX_DEFAULT(name, number) __RTCX_HOST name(::__rtcx::unmatched<number> = ::__rtcx::unmatched<number>());

// Where device code asks what converts to what, these are an error wherever the real one might have been chosen.
#define __RTCX_UNKNOWN(number, is_harmless, what) \
  template <class... __Types> struct __rtcx_unknown_##number { static_assert(is_harmless, "rtcx: " what); };
#define __RTCX_ANY_ARGUMENTS(name, number, fewest, most)                                                  \
  __RTCX_UNKNOWN(number,                                                                                  \
                 (sizeof...(__Types) < fewest || sizeof...(__Types) > most ||                             \
                  ::__rtcx::copies<name, __Types...>::value),                                             \
                 "a constructor of " #name)                                                               \
  template <class... __Types, class = typename __rtcx_unknown_##number<__Types...>::type>
#define __RTCX_IMPLICIT(name, number, fewest, most) \
  __RTCX_ANY_ARGUMENTS(name, number, fewest, most) __device__ name(__Types&&...);
#define __RTCX_EXPLICIT(name, number, fewest, most) \
  __RTCX_ANY_ARGUMENTS(name, number, fewest, most) __device__ explicit name(__Types&&...);
#define __RTCX_CONVERSION(number)                                                           \
  __RTCX_UNKNOWN(number, ::__rtcx::never<__Types...>::value, "a conversion operator")       \
  template <class __Type, class = typename __rtcx_unknown_##number<__Type>::type> __device__ operator __Type() const;

// A name that was given up still hides outer names. It can be used through a pointer,
#define __RTCX_OPAQUE(name) struct name;
// or so that nothing can ask about it without an error, not even in SFINAE,
#define __RTCX_BODY(name) { static_assert(::__rtcx::never<name>::value, "rtcx: " #name); }
#define __RTCX_AHEAD(name) template <int> struct __rtcx_host_##name; using name = __rtcx_host_##name<0>;
#define __RTCX_FATAL(name)                                                       \
  template <int> struct __rtcx_host_##name {                                     \
    static_assert(::__rtcx::never<__rtcx_host_##name>::value, "rtcx: " #name);   \
  };                                                                             \
  using name = __rtcx_host_##name<0>;
// or not at all, if it may be no class.
#define __RTCX_UNUSABLE(name) template <int, class> struct name;

// C++17 dropped this keyword. nvcc still takes it, and it never changed the code.
#define register
