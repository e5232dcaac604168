// See ../README.md for what a request does.
using System;
using System.Collections.Generic;
using System.IO;
using System.Net;
using System.Net.Sockets;
using System.Text;

const int ChunkKiB = 16;
static byte[] Chunk()
{
    var chunk = new byte[ChunkKiB << 10];
    Array.Fill(chunk, (byte)1);
    return chunk;
}
static int Setting(string name) => int.Parse(Environment.GetEnvironmentVariable(name) ?? "0");

Console.WriteLine($"heap {GC.GetGCMemoryInfo().TotalAvailableMemoryBytes >> 20} MiB, {Environment.ProcessorCount} CPUs");
var live = new byte[Setting("LIVE_MIB") * 1024 / ChunkKiB][];
for (int i = 0; i < live.Length; i++) live[i] = Chunk();
var (leaked, random) = (new List<byte[]>(), new Random(1));
var listener = new TcpListener(IPAddress.Loopback, Setting("PORT"));
listener.Start();
while (true)
{
    using var client = listener.AcceptTcpClient();
    var reader = new StreamReader(client.GetStream());
    if (reader.ReadLine()?.Split(' ')[1] is not string path) continue;
    while (!string.IsNullOrEmpty(reader.ReadLine())) { }
    var answer = "HTTP/1.0 204 No Content\r\n\r\n";
    if (path == "/metrics")
    {
        // Under the name that prometheus-net gives it.
        answer = $"HTTP/1.0 200 OK\r\n\r\ndotnet_total_memory_bytes {GC.GetTotalMemory(false)}\ncollections_total {GC.CollectionCount(0)}\n";
    }
    else
    {
        var asked = Array.ConvertAll(path[1..].Split('/'), int.Parse);
        for (long end = Environment.TickCount64 + asked[0]; Environment.TickCount64 < end;) { }
        for (int n = asked[1] / ChunkKiB; n > 0; n--) GC.KeepAlive(Chunk());
        for (int n = asked[2] / ChunkKiB; n > 0; n--) live[random.Next(live.Length)] = Chunk();
        for (int n = asked[3] / ChunkKiB; n > 0; n--) leaked.Add(Chunk());
    }
    client.GetStream().Write(Encoding.ASCII.GetBytes(answer));
}
