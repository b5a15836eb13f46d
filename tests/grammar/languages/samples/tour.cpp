// A tour of C++ as people write it.
#pragma once
#include <algorithm>
#include<functional> // a comment after a directive
#  include <memory>
#include <iostream>
#include <map>
#include <string>
#include <vector>
#define TWICE(x) \
    ((x) + (x)) /* a comment that runs
    over two lines */
#define FOR(i, n) for (int i = 0; i < (n); ++i)
#if defined(__GNUC__) && !defined(NOPE)
#define API
#else
#error no compiler
#endif

using namespace std;
using std::vector, std::map;
using Grid = vector<vector<int>>;
typedef long long ll, *ll_pointer;
typedef struct { int x, y; } Point;
typedef int (*Callback)(int, char const *);
namespace outer::inner { inline namespace v1 { constexpr double pi = 3.14; } }
namespace short_name = outer::inner;
extern "C" { int puts(const char *); }
extern "C" int abs(int) noexcept;

enum Colour { red, green = 1 << 2,
#ifdef BLUE
    blue,
#endif
};
enum class Size : unsigned char { small, large };
enum class Later;
union Bits { unsigned whole; struct { unsigned low : 4, : 2, high : 4; } parts; };

class API Shape {
public:
    Shape() = default;
    explicit Shape(int sides) noexcept : sides_(sides), name_{"shape"} {}
    Shape(const Shape &) = delete;
    virtual ~Shape();
    virtual double area() const = 0;
    [[nodiscard]] static auto count() -> int { return made; }
    explicit operator bool() const { return sides_ > 0; }
    int &operator[](size_t) & { return sides_; }
    bool operator()(int a, int b = 2) const;
    auto operator<=>(const Shape &) const = default;
    void *operator new[](size_t);
    friend ostream &operator<<(ostream &out, const Shape &shape) { return out << shape.name_; }
    friend class Square;
    int sides_ = 0;

protected:
    string name_;
    static inline int made{0};
};
Shape::~Shape() {}
bool Shape::operator()(int a, int b) const try { return a < b; } catch (...) { throw; }
struct Square final : public virtual Shape {
    using Shape::Shape;
    double area() const override { return 1.; }
} square;

template <typename T, int N = (3 > 2), template <class...> class Box = vector>
struct Stack {
    Box<T> items;
    template <class U> U as() const { return static_cast<U>(N); }
    typename Box<T>::iterator begin();
    Stack();
};
template <typename T, int N, template <class...> class Box> Stack<T, N, Box>::Stack() : items() {}
template <> struct std::hash<Point> { size_t operator()(Point p) const { return p.x ^ p.y; } };
template struct std::hash<int *>;
template <class... Ts> auto sum(Ts &&...xs) { return (xs + ... + 0) + sizeof...(Ts); }
template <class T> concept Addable = requires(T a) { a + a; { a * a } -> same_as<T>; typename T::type; };
template <class T> requires Addable<T> || true T twice(T x) { return x.template as<T>(); }
template <class T> constexpr bool is_big = sizeof(T) >= 8;
static_assert(is_big<long double>, "too " "small");
long double operator""_km(long double x) { return x * 1e3; }
int (*pick(bool))(int);
int (&row(int))[3];
int Shape::*member = &Shape::sides_;

int main(int argc, char **argv) {
    auto numbers = {0x1Fu, 0b1010U, 017u, 1'000'000u};
    double reals[] = {.5, 5., 1e-3f, 0x1.8p1, double(2.5_km), 1.0L,};
    unsigned long long int big = 1ULL << 40, *none = nullptr;
    auto text = u8"é\u00e9\x41\n", more = u8R"(a "raw" \ string)";
    auto nested = R"end(holds )" inside)end"s;
    wchar_t letters[2][2] = {{L'a', '\''}, {'\\', '\0'}};
    int größe = 1, /* between */ 数 = 2;
    map<string, vector<pair<int, int>>> index{{"a", {{1, 2}}}};
    function<int(int, int)> add = [&, argc](int a, auto b) mutable noexcept -> int { return a + b; };
    auto owner = [p = make_unique<int>(1)]<class T>(T) { return *p; };
    Point point{.x = 1, .y = 2};
    point = {3, 4};
    for (const auto &[key, pairs] : index) cout << key << pairs.size() << '\n';
    for (int i = 0, j = 9; i < j; ++i, j--) continue;
    for (;;) break;
    FOR(i, 3) { big += TWICE(i); }
    if (auto found = index.find("a"); found != index.end() and not none) found->second.clear();
    else if constexpr (sizeof(int) == 4) [[likely]] big >>= 1;
    else again: if (!argc) goto again;
    switch (argc) { case 1: case 'a': [[fallthrough]]; default: break; }
    do --argc; while (argc > 0 ? true : false);
    while (char *next = *argv++) (void)next;
    try { throw runtime_error("no"); } catch (const exception &error) { cerr << error.what(); }
    delete[] new int *[3]{};
    delete new (nothrow) Square;
    (square.*member)++, (&square)->*member = (int)2.5 % sizeof reals;
    decltype(big) copy = reinterpret_cast<unsigned long long>(&big) + alignof(int);
    sort(begin(reals), end(reals), greater<>());
    return ::abs(-+~!argc);
}
