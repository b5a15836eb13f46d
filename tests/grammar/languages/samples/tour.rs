//! A crate that shows most of the syntax.
#![allow(unused)]
extern crate alloc as heap;
use ::std::{collections::*, fmt::{self, Debug as _}};

/// A documented /* item */.
#[derive(Debug)]
pub(crate) struct Grid<'a, T: ?Sized + 'a = u8, const N: usize = 3> where T: Send {
    pub cells: &'a mut [Option<Box<T>>; N],
    r#type: unsafe extern "C" fn(_: *const u8, ...) -> !,
}
enum Shape { Dot = 1 << 2, Pair(i32, i32), Circle { größe: f64 }, }
static mut BYTES: &[u8] = b"\xff\n"; /* outer /* nested */ outer */
const RAW: &str = r##"a "# quote"##;

pub unsafe trait Store: Sized + for<'x> From<&'x str> {
    type Item<'a>: Clone where Self: 'a;
    async fn get(&mut self, (a, _): (u8, u8)) -> impl Iterator<Item = Vec<u8>> + '_;
}
impl<T> Store for Vec<T> where <T as Iterator>::Item: Fn(u8) -> u8 + Send { delegate! { all } }
unsafe extern "C" { pub safe fn abs(x: i32) -> i32; }
macro_rules! twice { ($($x:expr),* $(,)?) => { $($x * 2;)* }; }

fn main() -> Result<(), Box<dyn Error + Send>> {
    let Some(&&[first, ref rest @ .., 'a'..='\u{7f}']) = parse::<Vec<_>>(1.0e-3f32, 2., 0xFF_u8) else {
        return Err("a \
            line".into());
    };
    let add = move |a: i32, b| -> i32 { a + b as i32 };
    let point = Point { x, y: pair.0.1, ..Default::default() };
    'outer: for i in (0..=n).rev().chain(5..) {
        while let Some(x) | Ok(x) = it.next() { if x < i && !done { continue 'outer } else { break } }
    }
    let kind = match &mut *shape {
        | Shape::Circle { größe: -1.0, .. } if a >= b => { 1 }
        Shape::Pair(0..=9, _) => loop { break 2 },
        _ => unsafe { *&raw const cells[..][1..2] },
    };
    total <<= <u8>::MAX & async { fetch(|| ()).await? }.size::<2>();
    println!("{} {}", b'\'', vec![0; 3].len());
    Ok(())
}
